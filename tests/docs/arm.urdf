<!-- Stands in for the tutorial's published arm: two joints, and a tip of the same name. -->
<robot name="arm">
  <link name="base"/>
  <link name="upper_arm">
    <inertial><origin xyz="0.15 0 0"/><mass value="0.5"/><inertia ixx="0.0002" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <link name="forearm">
    <inertial><origin xyz="0.15 0 0"/><mass value="0.5"/><inertia ixx="0.0002" iyy="0.004" izz="0.004" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <link name="gripper_frame_link"/>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper_arm"/><axis xyz="0 0 1"/>
    <limit lower="-2.5" upper="2.5" effort="5" velocity="10"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0.3 0 0" rpy="0 0 1.6"/><axis xyz="0 0 1"/>
    <limit lower="-1.5" upper="1.5" effort="5" velocity="10"/>
  </joint>
  <joint name="tip" type="fixed">
    <parent link="forearm"/><child link="gripper_frame_link"/><origin xyz="0.3 0 0"/>
  </joint>
</robot>
