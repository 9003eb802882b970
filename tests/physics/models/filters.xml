<!-- Overlapping geoms that must not collide (parent and child, welded, excluded, masked) among ones that must. -->
<mujoco>
  <option timestep="0.004" integrator="RK4"/>
  <default>
    <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.04"/>
    <joint axis="0 1 0.2" damping="0.05" armature="0.01" range="-175 175"/>
  </default>
  <worldbody>
    <geom fromto="0.1 -0.3 -0.2 0.15 0.3 -0.2"/>
    <geom fromto="0 -0.3 0 0 0.3 0" contype="2" conaffinity="2"/>
    <body name="first">
      <joint/>
      <geom/>
      <body name="welded" pos="0.25 0 0">
        <geom fromto="0 0 0 0 0.05 0.05"/>
        <body name="second">
          <joint name="elbow"/>
          <geom/>
          <body name="third" pos="0.25 0 0">
            <joint name="wrist" axis="0.2 1 0"/>
            <geom/>
            <body name="sleeve">
              <geom fromto="0 0 0 -0.2 0 0.1"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <contact>
    <exclude body1="sleeve" body2="first"/>
  </contact>
  <actuator>
    <motor joint="elbow" gear="3"/>
    <motor joint="wrist" gear="2"/>
  </actuator>
</mujoco>
